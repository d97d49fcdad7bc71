// recompile.js ARGUMENTS: runs tsc in this process for each line of input, as a watcher does.
"use strict";

const typescript = require("/usr/share/nodejs/typescript");

const system = { ...typescript.sys, exit: (status) => console.log(status) };
require("readline")
    .createInterface({ input: process.stdin })
    .on("line", () => typescript.executeCommandLine(system, () => {}, process.argv.slice(2)));
