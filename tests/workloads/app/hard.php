<?php
// hard.php CASE: what is hard for a profiler that reads an interpreter's memory.
namespace Hard;

function used(): float
{
    $usage = getrusage();
    return $usage["ru_utime.tv_sec"] + $usage["ru_stime.tv_sec"]
        + ($usage["ru_utime.tv_usec"] + $usage["ru_stime.tv_usec"]) / 1e6;
}

function spin(float $seconds)
{
    for ($end = used() + $seconds; used() < $end;) {
    }
}

function lines()
{
    for ($end = used() + 0.5; used() < $end;) {
        $part = mt_rand(15000, 45000); // or the rounds could fall in with the samples
        $thrice = 3 * $part;
        for ($i = 0; $i < $thrice; $i++); // three parts
        for ($i = 0; $i < $part; $i++); // one part
    }
}

function garbage()
{
    for ($kept = []; count($kept) < 200000;) {
        $kept[] = new \stdClass();
    }
    $holder = (object) ["kept" => $kept];
    for ($end = used() + 0.4; used() < $end; gc_collect_cycles()) {
        $copy = $holder;
        unset($copy);
    }
}

function descend(int $levels)
{
    $levels ? descend($levels - 1) : spin(0.3);
}

function deep()
{
    descend((int) $_SERVER["argv"][2]);
}

// A closure is freed with its last use, and the next takes its place.
function fresh()
{
    for ($number = 1000; $number < 3000; $number++) {
        eval("function made_$number() { (fn () => \\Hard\\spin(0.0002))(); }");
        $since = (int) (microtime(true) * 1e9) - 1000;
        ("made_$number")();
        echo "made_$number $since ", (int) (microtime(true) * 1e9) + 1000, "\n";
    }
}

function sleep()
{
    spin(0.1);
    usleep(300000);
}

spin(0.1);
("Hard\\" . $argv[1])();
