<?php
// Takes each of several paths in turn, for ever. The first time, each prints its own backtrace.
const ROUNDS = 2000;

function trace()
{
    $frames = debug_backtrace(DEBUG_BACKTRACE_IGNORE_ARGS);
    $shown = [];
    foreach ($frames as $depth => $frame) {
        $caller = $frames[$depth + 1] ?? ["function" => "{main}"];
        $name = (isset($caller["class"]) ? $caller["class"] . "::" : "") . $caller["function"];
        $shown[] = [in_array($name, ["eval", "require"]) ? "{main}" : $name, $frame["line"] ?? 0];
    }
    echo json_encode($shown), "\n";
}

function plain($first) { if ($first) trace(); for ($i = ROUNDS; $i; $i--); }
function calls_plain($first)
{
    plain($first);
}

function other($first) { if ($first) trace(); for ($i = ROUNDS; $i; $i--); }
function calls_other($first)
{
    other($first);
}

function callback($first) { if ($first) trace(); for ($i = ROUNDS; $i; $i--); }
function through_c($first)
{
    array_map("callback", [$first]);
}

class Shop
{
    function method($first) { if ($first) trace(); for ($i = ROUNDS; $i; $i--); }
    static function serve($shop, $closure, $first)
    {
        $shop->method($first);
        $closure($first);
    }
}

function inner() { while (true) { if (yield) trace(); for ($i = ROUNDS; $i; $i--); } }
function delegates() { yield from inner(); }
function resumes($generator, $first)
{
    $generator->send($first);
}

function deep($depth, $first)
{
    if ($depth) return deep($depth - 1, $first) + 1;
    if ($first) trace(); for ($i = ROUNDS; $i; $i--);
}

$closure = function ($first) { if ($first) trace(); for ($i = ROUNDS; $i; $i--); };
$shop = new Shop;
$generator = delegates();
for ($first = true;; $first = false) {
    calls_plain($first);
    calls_other($first);
    through_c($first);
    Shop::serve($shop, $closure, $first);
    resumes($generator, $first);
    deep(40, $first);
    if ($first) echo "\n";
}
