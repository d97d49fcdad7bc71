package shop;

import java.nio.charset.StandardCharsets;
import java.util.function.LongUnaryOperator;

/**
 * Churn SECONDS MILLISECONDS: loads class after class, runs each for so long, and has it unloaded.
 * They differ only in their names, so each takes the very addresses of an earlier one.
 */
public class Churn extends ClassLoader {
    public static class Work000000 implements LongUnaryOperator {
        static long mix(long value) {
            return value * 31 + (value >> 7);
        }

        long run(long count) {
            long sum = 0;
            for (long i = 0; i < count; i++) {
                sum = i < 5000 ? mix(sum + i) : -sum; // what is compiled leaves out the second
            }
            return sum;
        }

        public long applyAsLong(long count) {
            return run(count);
        }
    }

    LongUnaryOperator load(String original, String name) throws Exception {
        byte[] bytes = original.replace("Work000000", name).getBytes(StandardCharsets.ISO_8859_1);
        return (LongUnaryOperator) defineClass(null, bytes, 0, bytes.length).getConstructor().newInstance();
    }

    static void run(String original, String name, long nanoseconds) throws Exception {
        LongUnaryOperator work = new Churn().load(original, name);
        long since = Points.now();
        while (Points.now() < since + nanoseconds) {
            work.applyAsLong(2000);
        }
        work.applyAsLong(6000);
        System.out.println(name + " " + since + " " + Points.now());
    }

    public static void main(String[] arguments) throws Exception {
        byte[] bytes = Churn.class.getResourceAsStream("Churn$Work000000.class").readAllBytes();
        String original = new String(bytes, StandardCharsets.ISO_8859_1);
        long end = System.nanoTime() + (long) (Double.parseDouble(arguments[0]) * 1e9);
        for (int number = 1; System.nanoTime() < end; number++) {
            run(original, String.format("Work%06d", number), 1_000_000L * Integer.parseInt(arguments[1]));
            System.gc();
        }
    }
}
