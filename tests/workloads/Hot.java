/** Hot MS: hot Java under native frames. */
public class Hot {
    static long hotLoop(int turns) {
        long sum = 0;
        for (int i = 0; i < turns; i++) {
            sum = (sum * 31 + i) % 1000003;
        }
        return sum;
    }

    public static void main(String[] arguments) {
        long end = System.currentTimeMillis() + Long.parseLong(arguments[0]);
        long sum = 0;
        while (System.currentTimeMillis() < end) {
            sum += hotLoop(1000000);
        }
        System.exit(sum < 0 ? 1 : 0);
    }
}
