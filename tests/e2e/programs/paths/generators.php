<?php
// The part of paths.php that PHP 5 cannot parse.
function inner() { while (true) { if (yield) trace(); for ($i = ROUNDS; $i; $i--); } }
function delegates() { yield from inner(); }
