package demo;

import java.lang.management.ManagementFactory;
import java.lang.management.ThreadMXBean;

/** The CPU time that a program may use: its first argument, in seconds. */
public class Budget {
    public static volatile long sink;
    private static final ThreadMXBean THREADS = ManagementFactory.getThreadMXBean();
    private final long end;

    public Budget(String[] arguments) {
        double seconds = arguments.length > 0 ? Double.parseDouble(arguments[0]) : 3;
        end = THREADS.getCurrentThreadCpuTime() + (long) (seconds * 1e9);
    }

    public long left() {
        return end - THREADS.getCurrentThreadCpuTime();
    }

    public boolean lasts() {
        return left() > 0;
    }
}
