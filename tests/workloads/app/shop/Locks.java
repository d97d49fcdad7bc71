package shop;

import java.util.concurrent.CyclicBarrier;

/** Locks deadlock|lock: as in incidents.c. */
public class Locks {
    static final Object accounts = new Object(), ledger = new Object();
    static CyclicBarrier both;

    static void meet() {
        try {
            both.await();
        } catch (Exception failure) {
            throw new IllegalStateException(failure);
        }
    }

    static void takeBoth(Object first, Object second) {
        synchronized (first) {
            meet();
            synchronized (second) {
                meet();
            }
        }
    }

    static void transfer() {
        takeBoth(accounts, ledger);
    }

    static void audit() {
        takeBoth(ledger, accounts);
    }

    static void rebuildIndex() throws InterruptedException {
        synchronized (accounts) {
            meet();
            Thread.sleep(40);
        }
    }

    static void serve() {
        for (int i = 0; i < 20; i++) {
            meet();
            synchronized (accounts) {
                Thread.yield();
            }
            meet();
        }
    }

    public static void main(String[] arguments) throws Exception {
        boolean isDeadlock = arguments[0].equals("deadlock");
        both = new CyclicBarrier(2);
        if (isDeadlock) {
            new Thread(Locks::transfer, "transfer").start();
            new Thread(Locks::audit, "audit").start();
        }
        Thread.sleep(200);
        System.out.println(ProcessHandle.current().pid());
        System.in.read();
        new Thread(Locks::serve, "reader").start();
        for (int i = 0; i < 20; i++) {
            rebuildIndex();
            meet();
        }
        System.out.println("done");
        System.in.read();
    }
}
