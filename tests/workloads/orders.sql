-- Inserts, indexes, joins and sorts, for the sqlite3 shell. Set @rows first.
CREATE TABLE orders (id INTEGER PRIMARY KEY, customer INTEGER, note TEXT, amount REAL);
WITH RECURSIVE n (i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n WHERE i < @rows)
INSERT INTO orders SELECT i, i * 7919 % 50021, printf('order-%x', i * 2654435761 % 1000003), i % 997 / 7.0 FROM n;
CREATE INDEX orders_by_customer ON orders (customer);
CREATE INDEX orders_by_note ON orders (note);
SELECT count(*), sum(b.amount) FROM orders a JOIN orders b ON b.note = a.note WHERE a.id % 2 = 0;
SELECT customer, sum(amount) FROM orders GROUP BY customer ORDER BY 2 DESC LIMIT 1;
SELECT count(DISTINCT substr(note, 7, 4)) FROM orders WHERE note LIKE '%a%';
