"""A Flask service. As a script, shop.py SECONDS serves itself, and prints how much as it goes."""

import sys
import time

import flask

app = flask.Flask(__name__)
PAGE = """<h1>{{ title|title }}</h1>
{% for item in items|sort(attribute="price") %}
<li>{{ item.name|e }}: {{ "%.2f"|format(item.price) }}</li>
{% endfor %}"""
page = app.jinja_env.from_string(PAGE)


def price(number):
    return sum(digit * 1.5 for digit in map(int, str(number**7)))


@app.route("/")
def catalogue():
    items = [{"name": f"item <{number}>", "price": price(number)} for number in range(60)]
    return flask.render_template(page, title="the shop", items=items)


if __name__ == "__main__":
    client, served, end = app.test_client(), 0, time.monotonic() + float(sys.argv[1])
    while time.monotonic() < end:
        for _ in range(20):
            served += client.get("/").status_code == 200
        print(time.monotonic(), served, flush=True)
