// shop.js HOST:PORT: a service that renders a catalogue.
"use strict";

const http = require("http");
const util = require("util");

function price(number) {
    return [...String(number ** 7)].reduce((sum, digit) => sum + 1.5 * Number(digit), 0);
}

function render(item) {
    const link = new URLSearchParams({ name: item.name });
    const name = item.name.replace(/</g, "&lt;");
    return util.format("<li><a href='?%s'>%s</a>: %s</li>", link, name, item.price.toFixed(2));
}

async function catalogue() {
    const items = Array.from({ length: 60 }, (_, number) => ({
        name: `item <${number}>`,
        price: price(number),
    }));
    await null;
    return items.sort((first, second) => first.price - second.price).map(render).join("\n");
}

const [host, port] = process.argv[2].split(":");
http.createServer(async (request, response) => response.end(await catalogue())).listen(port, host);
process.on("SIGTERM", () => process.exit());
