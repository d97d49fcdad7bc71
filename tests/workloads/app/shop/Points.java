package shop;

import java.lang.invoke.MethodHandle;
import java.lang.invoke.MethodHandles;
import java.lang.invoke.MethodType;
import java.lang.reflect.Method;
import java.nio.file.Files;
import java.nio.file.Path;
import java.time.Instant;
import java.util.ArrayList;
import java.util.List;
import java.util.Scanner;
import java.util.SplittableRandom;
import java.util.StringJoiner;

/**
 * Points SEED COUNT EVERY [threads|virtual]: calls its way to random points. At one in EVERY it
 * stops, and prints its stack trace. With many between, most of that is compiled and inlined.
 */
public class Points {
    static final MethodHandle HANDLE;
    static final Method REFLECTED;
    static int every;

    static {
        try {
            HANDLE = MethodHandles.lookup().findVirtual(
                Points.class, "goOn", MethodType.methodType(int.class, int.class));
            REFLECTED = Points.class.getMethod("goOn", int.class);
        } catch (ReflectiveOperationException failure) {
            throw new IllegalStateException(failure);
        }
    }

    final SplittableRandom chance;
    final byte[] bytes = new byte[300];
    int reached, stopped;

    Points(long seed) {
        chance = new SplittableRandom(seed);
    }

    static long now() {
        Instant now = Instant.now();
        return now.getEpochSecond() * 1_000_000_000 + now.getNano();
    }

    void point() throws Exception {
        long since = now();
        StackTraceElement[] trace = new Throwable().getStackTrace();
        for (long end = System.nanoTime() + 3_000_000; System.nanoTime() < end;) {
            System.arraycopy(bytes, 0, bytes, 1, bytes.length - 1);
        }
        long until = now();
        StringJoiner frames = new StringJoiner(",");
        for (int i = trace.length - 1; i > 0; i--) {
            String name = trace[i].getClassName();
            String file = name.substring(0, name.lastIndexOf('.') + 1).replace('.', '/');
            frames.add(String.format("[\"%s.%s\",%s,%s]", name, trace[i].getMethodName(),
                trace[i].getFileName() == null ? null : '"' + file + trace[i].getFileName() + '"',
                trace[i].getLineNumber() > 0 ? trace[i].getLineNumber() : null));
        }
        System.out.printf("{\"tid\":%s,\"since\":%d,\"until\":%d,\"frames\":[%s]}%n",
            Files.readSymbolicLink(Path.of("/proc/thread-self")).getFileName(), since, until, frames);
        stopped++;
    }

    interface Way {
        int take(Points points, int depth) throws Throwable;
    }

    static class Cart implements Way {
        int price(Points points, int depth) throws Throwable {
            return 2 * points.goOn(depth);
        }

        public int take(Points points, int depth) throws Throwable {
            return price(points, depth) + 1;
        }
    }

    static final Way[] WAYS = {
        new Cart(),
        (points, depth) -> points.goOn(depth) + 1,
        Points::byLock,
        Points::byFailure,
        Points::byManyArguments,
        (points, depth) -> (int) HANDLE.invokeExact(points, depth),
        (points, depth) -> (int) REFLECTED.invoke(points, depth),
        Points::byNativeCode,
        Points::größe,
    };

    native int byNativeCode(int depth);

    synchronized int byLock(int depth) throws Throwable {
        return goOn(depth);
    }

    int byFailure(int depth) throws Throwable {
        try {
            return 1 / (chance.nextInt(50) - 1) + goOn(depth);
        } catch (ArithmeticException failure) {
            return goOn(
                depth);
        }
    }

    int spill(long a, long b, long c, long d, long e, long f, long g, int depth) throws Throwable {
        return (int) (a + b + c + d + e + f + g) + goOn(depth);
    }

    int byManyArguments(int depth) throws Throwable {
        return spill(reached, 2, 3, 4, 5, 6, 7, depth);
    }

    int größe(int depth) throws Throwable {
        int sum = 0;
        for (int i = 0; i < 20; i++) {
            sum += i == depth ? goOn(depth) : bytes[i];
        }
        return sum;
    }

    public int goOn(int depth) throws Throwable {
        if (depth > 0) {
            return WAYS[chance.nextInt(WAYS.length)].take(this, depth - 1);
        }
        if (++reached % every == 0) {
            point();
        }
        return reached;
    }

    void run(int count) {
        try {
            while (stopped < count) {
                goOn(chance.nextInt(9));
            }
        } catch (Throwable failure) {
            throw new IllegalStateException(failure);
        }
    }

    public static void main(String[] arguments) throws Exception {
        System.loadLibrary("points");
        long seed = Long.parseLong(arguments[0]);
        int count = Integer.parseInt(arguments[1]);
        every = Integer.parseInt(arguments[2]);
        Scanner in = new Scanner(System.in);
        System.out.println("ready");
        while (in.hasNextLine() && !in.nextLine().isBlank()) {
            for (long end = System.nanoTime() + 20_000_000; System.nanoTime() < end;) {}
            System.out.println("ready");
        }
        if (arguments.length == 3) {
            new Points(seed).run(count);
            return;
        }
        List<Thread> threads = new ArrayList<>();
        for (int n = 0; n < 3; n++) {
            Points points = new Points(seed + n);
            Runnable work = () -> points.run(count / 3);
            if (arguments[3].equals("virtual")) {
                Method start = Thread.class.getMethod("startVirtualThread", Runnable.class);
                threads.add((Thread) start.invoke(null, work));
            } else {
                threads.add(new Thread(work));
                threads.get(n).start();
            }
        }
        for (Thread thread : threads) {
            thread.join();
        }
    }
}
