<?php
// points.php SEED COUNT [fork]: stops at random points, and prints its backtrace at each.
require __DIR__ . "/elsewhere.php";

function now(): int
{
    $time = gettimeofday();
    return $time["sec"] * 1000000000 + $time["usec"] * 1000;
}

function used(): int
{
    $usage = getrusage();
    return ($usage["ru_utime.tv_sec"] + $usage["ru_stime.tv_sec"]) * 1000000
        + $usage["ru_utime.tv_usec"] + $usage["ru_stime.tv_usec"];
}

// Each entry of a backtrace has a function, and the place in its caller from which it was called.
function point()
{
    $since = now();
    $calls = debug_backtrace(DEBUG_BACKTRACE_IGNORE_ARGS);
    $frames = [];
    foreach ($calls as $index => $call) {
        $caller = $calls[$index + 1] ?? ["function" => "{main}"];
        $name = (isset($caller["class"]) ? $caller["class"] . "::" : "") . $caller["function"];
        array_unshift($frames, [$name, $call["file"] ?? null, $call["line"] ?? null]);
    }
    for ($end = used() + 2000; used() < $end;) {
    }
    echo json_encode(["tid" => getmypid(), "since" => $since, "until" => now(), "frames" => $frames]), "\n";
}

function go_on(int $depth)
{
    if (!$depth) {
        point();
    } else {
        $way = WAYS[mt_rand(0, count(WAYS) - 1)];
        $way($depth - 1);
    }
    return 0;
}

class Cart
{
    public function __construct(private int $depth)
    {
    }

    public function price()
    {
        array_map(fn ($depth) => go_on($depth), [$this->depth]);
    }

    public static function fill(int $depth)
    {
        (new Cart($depth))->price();
    }
}

function by_method(int $depth)
{
    Cart::fill($depth);
}

function by_qsort(int $depth)
{
    $pair = [1, 2];
    usort($pair, function () use ($depth) {
        return go_on($depth) - 1;
    });
}

function delegate(int $levels, int $depth)
{
    if ($levels) {
        yield from delegate($levels - 1, $depth);
    } else {
        yield 1;
        yield go_on($depth);
    }
}

function by_generators(int $depth)
{
    foreach (delegate(mt_rand(0, 3), $depth) as $value) {
    }
}

function by_fiber(int $depth)
{
    PHP_VERSION_ID < 80100 ? go_on($depth) : (new Fiber("go_on"))->start($depth);
}

function größe_一(int $depth)
{
    try {
        throw new Exception();
    } catch (Exception $ignored) {
        go_on($depth);
    }
}

function by_other_file(int $depth)
{
    Elsewhere\go_on($depth);
}

const WAYS = ["go_on", "by_method", "by_qsort", "by_generators", "by_fiber", "größe_一", "by_other_file"];

function run(int $seed, int $count)
{
    for (mt_srand($seed); $count--;) {
        go_on(mt_rand(0, 8));
    }
}

if (PHP_SAPI != "cli") {
    run((int) $_GET["seed"], (int) $_GET["count"]);
    return;
}
while ((print "ready\n") && trim(fgets(STDIN))) {
    md5(str_repeat("x", 2000000));
}
if (($argv[3] ?? "") == "fork" && ($child = pcntl_fork())) {
    pcntl_waitpid($child, $status);
} else {
    run((int) $argv[1], (int) $argv[2]);
}
