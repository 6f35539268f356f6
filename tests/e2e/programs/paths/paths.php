<?php
// Takes each of several paths in turn, for ever. The first time, each prints its own backtrace.
const ROUNDS = 2000;

function trace()
{
    $frames = debug_backtrace(false);
    $shown = array();
    foreach ($frames as $depth => $frame) {
        $frame += array("line" => 0);
        $caller = isset($frames[$depth + 1]) ? $frames[$depth + 1] : array("function" => "{main}");
        $name = (isset($caller["class"]) ? $caller["class"] . "::" : "") . $caller["function"];
        $shown[] = "[\"$name\", $frame[line]]";
    }
    echo "[", join(", ", $shown), "]\n";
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
    array_map("callback", array($first));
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

if (PHP_MAJOR_VERSION >= 7) require __DIR__ . "/generators.php";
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
$generator = PHP_MAJOR_VERSION >= 7 ? delegates() : null;
for ($first = true;; $first = false) {
    calls_plain($first);
    calls_other($first);
    through_c($first);
    Shop::serve($shop, $closure, $first);
    if ($generator) resumes($generator, $first);
    deep(40, $first);
    if ($first) echo "\n";
}
