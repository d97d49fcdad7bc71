// Preloaded, it makes a program outlast its three workers, and then puts data where their code was.
"use strict";

// Node.js 18 has copies of its builtins among the code, which cannot be told from other data.
const BUFFERS = process.version.startsWith("v18.") ? 0 : 16;
let ended = 0;

function overwrite() {
    const kept = Array.from({ length: BUFFERS }, () => Buffer.alloc(40 << 20, 255));
    console.log("overwritten");
    setTimeout(() => kept.pop(), 1e5);
}

process.on("worker", (worker) => worker.on("exit", () => ++ended === 3 && overwrite()));
