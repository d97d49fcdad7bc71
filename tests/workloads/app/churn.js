// churn.js SECONDS MILLISECONDS: makes script after script, runs each so long, and has it freed.
// They differ only in their names, so each takes the very addresses of an earlier one.
"use strict";

const fs = require("fs");
const v8 = require("v8");
const vm = require("vm");

v8.setFlagsFromString("--expose-gc");
v8.setFlagsFromString("--no-compilation-cache");
const collect = vm.runInNewContext("gc");

const SOURCE = `(function WorkNUMBER(count, start) {
    const mixWorkNUMBER = (value) => (value * 31 + (value >> 7)) & 0xffff;
    let sum = start;
    for (let i = 0; i < count; i++) {
        sum = mixWorkNUMBER(sum + i);
    }
    return sum;
})`;

function run(number, milliseconds) {
    const work = vm.runInThisContext(SOURCE.replaceAll("NUMBER", number), `${number}.js`);
    const since = Date.now();
    while (Date.now() < since + milliseconds) {
        work(2000, 1);
    }
    work(2000, 0.5); // which has it deoptimised
    fs.writeSync(1, `Work${number} ${since}000000 ${Date.now() + 1}000000\n`);
}

const end = Date.now() + 1000 * process.argv[2];
for (let number = 1; Date.now() < end; number++) {
    run(String(number).padStart(6, "0"), Number(process.argv[3]));
    collect();
}
