package shop;

/**
 * Traps SECONDS: compiled code meets a null again and again. With -XX:-OmitStackTraceInFastThrow,
 * the JVM replaces its frame with interpreted ones each time.
 */
public class Traps {
    static int inner(int[] values) {
        return values.length;
    }

    static int middle(int[] values) {
        return inner(values) + 1;
    }

    static int outer(int[] values) {
        try {
            return middle(values);
        } catch (NullPointerException expected) {
            return 0;
        }
    }

    public static void main(String[] arguments) {
        long until = System.nanoTime() + (long) (Double.parseDouble(arguments[0]) * 1e9);
        int[] values = {1};
        for (long i = 0; System.nanoTime() < until; i++) {
            outer(i > 100_000 && i % 16 == 0 ? null : values);
        }
    }
}
