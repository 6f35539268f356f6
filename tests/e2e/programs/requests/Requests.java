// Does as main.go, with a thread for each request. An agent stands behind OpenTelemetry's API.

import io.opentelemetry.api.GlobalOpenTelemetry;
import io.opentelemetry.api.trace.Span;
import io.opentelemetry.api.trace.Tracer;
import io.opentelemetry.context.Scope;
import java.util.concurrent.Phaser;
import java.util.concurrent.Semaphore;

public class Requests {
    static final int REQUESTS = 1000, BITS = 10;
    static final String[] ids = new String[REQUESTS];
    static final Phaser allTogether = new Phaser(REQUESTS);
    static final Semaphore connections = new Semaphore(8);

    static void work(long microseconds) {
        for (long start = System.nanoTime(); System.nanoTime() - start < microseconds * 1000;)
            continue;
    }

    static void zero(int number, int left) {
        spell(number, left);
    }

    static void one(int number, int left) {
        spell(number, left);
    }

    static void spell(int number, int left) {
        if (left == 0)
            work(1200);
        else if ((number & 1) == 0)
            zero(number >> 1, left - 1);
        else
            one(number >> 1, left - 1);
    }

    static void untraced() {
        work(300);
    }

    static void serve(Tracer tracer, int number) {
        Span span = tracer.spanBuilder("GET /cart").startSpan();
        ids[number] = "[\"" + span.getSpanContext().getTraceId() + "\", \""
            + span.getSpanContext().getSpanId() + "\"]";
        try (Scope scope = span.makeCurrent()) {
            allTogether.arriveAndAwaitAdvance();
            connections.acquireUninterruptibly();
            spell(number, BITS);
        }
        span.end();
        untraced();
        connections.release();
        // As in a server's pool, the thread outlives its request.
        allTogether.arriveAndAwaitAdvance();
    }

    public static void main(String[] arguments) throws InterruptedException {
        Tracer tracer = GlobalOpenTelemetry.get().getTracer("shop");
        Thread[] threads = new Thread[REQUESTS];
        for (int i = 0; i < REQUESTS; i++) {
            int number = i;
            threads[i] = new Thread(() -> serve(tracer, number));
            threads[i].start();
        }
        for (Thread thread : threads)
            thread.join();
        System.out.println("[" + String.join(",", ids) + "]");
    }
}
