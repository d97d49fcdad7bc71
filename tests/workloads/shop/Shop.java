import com.sun.net.httpserver.HttpExchange;
import com.sun.net.httpserver.HttpServer;
import java.io.IOException;
import java.math.BigInteger;
import java.net.InetSocketAddress;
import java.nio.charset.StandardCharsets;
import java.util.Comparator;
import java.util.concurrent.Executors;
import java.util.regex.Pattern;
import java.util.stream.Collectors;
import java.util.stream.IntStream;

/** Shop HOST:PORT: a service that renders a catalogue. */
public class Shop {
    static final Pattern OPENING = Pattern.compile("<");

    record Item(String name, double price) {}

    static double price(int number) {
        return BigInteger.valueOf(number).pow(17).toString().chars().sum() * 1.5;
    }

    static String render(Item item) {
        return String.format("<li>%s: %.2f</li>", OPENING.matcher(item.name).replaceAll("&lt;"), item.price);
    }

    static void catalogue(HttpExchange exchange) throws IOException {
        byte[] page = IntStream.range(0, 200)
            .mapToObj(number -> new Item("item <" + number + ">", price(number)))
            .sorted(Comparator.comparingDouble(Item::price))
            .map(Shop::render)
            .collect(Collectors.joining("\n"))
            .getBytes(StandardCharsets.UTF_8);
        exchange.sendResponseHeaders(200, page.length);
        exchange.getResponseBody().write(page);
        exchange.close();
    }

    public static void main(String[] arguments) throws IOException {
        System.setProperty("sun.net.httpserver.nodelay", "true");
        String[] address = arguments[0].split(":");
        HttpServer server = HttpServer.create(new InetSocketAddress(address[0], Integer.parseInt(address[1])), 0);
        server.createContext("/", Shop::catalogue);
        server.setExecutor(Executors.newFixedThreadPool(2));
        server.start();
    }
}
