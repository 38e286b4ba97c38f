// A schema, queries and writes in SQL that both PostgreSQL and SQLite take.
export const schema = `
  CREATE TABLE customers (id integer PRIMARY KEY, name text NOT NULL);
  CREATE TABLE tickets (id integer PRIMARY KEY, customer_id integer NOT NULL, priority text NOT NULL, cost integer);
  INSERT INTO customers VALUES ${Array.from({ length: 8 }, (_, id) => `(${id}, 'first')`).join()}`;

export const queries = {
  filter: { key: ["id"], sql: "SELECT * FROM tickets WHERE priority = 'high'" },
  join: { key: ["id"], sql: "SELECT t.id, t.cost, c.name FROM tickets t JOIN customers c ON c.id = t.customer_id" },
  aggregate: {
    key: ["customer_id"],
    sql: `SELECT customer_id, CAST(count(*) AS integer) AS tickets, CAST(sum(cost) AS integer) AS cost
          FROM tickets GROUP BY customer_id`,
  },
};

/** Gives the next statement each time that it is called. */
export function ticketWriter(random) {
  const below = (bound) => Math.floor(random() * bound);
  const id = () => below(120);
  const priority = () => (below(2) ? "'high'" : "'low'");
  const cost = () => (below(8) ? below(1_000) : "NULL");
  const insert = () =>
    `INSERT INTO tickets VALUES (${id()}, ${below(10)}, ${priority()}, ${cost()}) ON CONFLICT DO NOTHING`;
  const changeKey = (to = id()) =>
    `UPDATE tickets SET id = ${to} WHERE id = ${id()} AND NOT EXISTS (SELECT 1 FROM tickets WHERE id = ${to})`;
  const statements = [
    insert,
    insert,
    insert,
    changeKey,
    () => `UPDATE tickets SET cost = ${cost()} WHERE id = ${id()}`,
    () => `UPDATE tickets SET priority = ${priority()} WHERE id = ${id()}`,
    () => `UPDATE tickets SET customer_id = ${below(10)} WHERE id = ${id()}`,
    () => `UPDATE customers SET name = 'name ${below(1_000)}' WHERE id = ${below(8)}`,
    () => `DELETE FROM tickets WHERE id = ${id()}`,
    // Writes rows and changes none.
    () => `UPDATE tickets SET cost = cost WHERE customer_id = ${below(10)}`,
  ];
  return () => statements[below(statements.length)]();
}
