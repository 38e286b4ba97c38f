import { mkdirSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import Database from "libsql";

const schema = `
  PRAGMA journal_mode = WAL;
  PRAGMA synchronous = OFF;
  PRAGMA busy_timeout = 5000;
  CREATE TABLE tickets (id INTEGER PRIMARY KEY, subject TEXT, plan TEXT, email TEXT, priority TEXT, status TEXT);
  CREATE TABLE orders (id INTEGER PRIMARY KEY, depot TEXT, total INTEGER, days_late INTEGER);
  CREATE TABLE stock (sku TEXT PRIMARY KEY, product TEXT, quantity INTEGER);`;

const queries = {
  "urgent-tickets": {
    title: "Urgent tickets",
    description: "Tickets of high priority that are not closed.",
    key: ["id"],
    sql: "SELECT id, subject, plan, email, status FROM tickets WHERE priority = 'high' AND status != 'closed'",
  },
  "late-orders": {
    title: "Late orders",
    description: "Orders that are past their delivery date.",
    key: ["id"],
    sql: "SELECT id, depot, total, days_late FROM orders WHERE days_late > 0",
  },
  "low-stock": {
    title: "Low stock",
    description: "Products with fewer than 40 left.",
    key: ["sku"],
    sql: "SELECT sku, product, quantity FROM stock WHERE quantity < 40",
  },
};

const subjects = [
  "Checkout is down",
  "Charged twice",
  "Cannot sign in",
  "Parcel never came",
  "Wrong size sent",
  "Coupon is refused",
  "Invoice has the wrong address",
];
const plans = ["business", "free", "pro", "business", "pro"];
const depots = ["Hull", "Leeds", "Bristol", "Glasgow"];
const products = ["Kettle", "Desk lamp", "Rain jacket", "Notebook", "Water bottle", "Headphones"];

function pick<Item>(items: readonly Item[], turn: number): Item {
  return items[turn % items.length] as Item;
}

export function writeShopQueries(folder: string): void {
  mkdirSync(folder);
  for (const [id, query] of Object.entries(queries)) {
    writeFileSync(join(folder, id), JSON.stringify({ ...query, every: "200ms", history: "1d" }));
  }
}

/** A shop's database, written as any other program would write it. Old rows are deleted, so that it stays small. */
export class Shop {
  readonly #database: Database.Database;
  #turn = 0;

  constructor(path: string) {
    this.#database = new Database(path);
    this.#database.exec(schema);
    products.forEach((product, index) => {
      this.#run("INSERT INTO stock VALUES (?, ?, ?)", `SKU-${101 + index}`, product, 20 + 5 * index);
    });
  }

  /** Makes the next few writes. Every run of the demo makes the same ones. */
  step(): void {
    const turn = this.#turn++;
    if (turn % 2 === 0) this.#openTicket(turn / 2);
    if (turn % 3 === 0) this.#delayOrder(turn / 3);
    const sku = `SKU-${101 + (Math.floor(turn / 5) % products.length)}`;
    this.#run("UPDATE stock SET quantity = iif(quantity > 3, quantity - ?, 45) WHERE sku = ?", 1 + (turn % 3), sku);
  }

  close(): void {
    this.#database.close();
  }

  #openTicket(number: number): void {
    const id = 1_000 + number;
    const email = number % 23 === 2 || number === 5 ? null : `customer${id}@example.com`;
    const values = [id, pick(subjects, number), pick(plans, number), email, number % 4 === 3 ? "low" : "high"];
    this.#run("INSERT INTO tickets VALUES (?, ?, ?, ?, ?, 'new')", ...values);
    this.#run("UPDATE tickets SET status = 'assigned' WHERE id = ?", id - 6);
    this.#run("UPDATE tickets SET status = 'closed' WHERE id = ?", id - 40);
    this.#run("DELETE FROM tickets WHERE id = ?", id - 100);
  }

  #delayOrder(number: number): void {
    const id = 5_000 + number;
    const isLarge = number % 40 === 1 || number === 4;
    const total = (isLarge ? 240 : 18) + ((number * 37) % 70);
    this.#run("INSERT INTO orders VALUES (?, ?, ?, ?)", id, pick(depots, number), total, 1 + (number % 3));
    this.#run("UPDATE orders SET days_late = days_late + 1 WHERE id = ? AND total < 100", id - 5);
    this.#run("DELETE FROM orders WHERE id = ? AND total < 100 OR id = ?", id - 30, id - 200);
  }

  #run(statement: string, ...values: unknown[]): void {
    this.#database.prepare(statement).run(values);
  }
}
