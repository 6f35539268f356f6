package demo;

import java.lang.management.ManagementFactory;
import java.lang.management.ThreadMXBean;

/** Ends at once, after 30 ms in a method that has not run before. */
public class Abrupt {
    static volatile long count;

    static void last(ThreadMXBean threads) {
        for (long end = threads.getCurrentThreadCpuTime() + 30_000_000; threads.getCurrentThreadCpuTime() < end;)
            for (int i = 0; i < 10000; i++)
                count++;
    }

    public static void main(String[] none) {
        last(ManagementFactory.getThreadMXBean());
        Runtime.getRuntime().halt(0);
    }
}
