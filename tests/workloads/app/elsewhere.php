<?php
namespace Elsewhere;

function go_on(int $depth)
{
    \go_on($depth);
}
