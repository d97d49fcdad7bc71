<?php
// A page by Twig, which each request compiles anew.
require "Twig/autoload.php";

function price(int $number): float
{
    return array_sum(array_map(fn ($digit) => (int) $digit * 1.5, str_split((string) ($number ** 7))));
}

$twig = new Twig\Environment(new Twig\Loader\ArrayLoader(["page" => '<h1>{{ title|title }}</h1>
{% for item in items|sort((a, b) => a.price <=> b.price) %}
<li>{{ item.name }}: {{ item.price|number_format(2) }}</li>
{% endfor %}']));
$items = array_map(fn ($number) => ["name" => "item <$number>", "price" => price($number)], range(0, 400));
echo $twig->render("page", ["title" => "the shop", "items" => $items]);
