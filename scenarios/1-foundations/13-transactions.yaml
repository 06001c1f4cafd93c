name: transactions
title: Transactions
about: >-
  On a transactional channel, publishes and acks take effect only at a commit.
  Here a worker takes an order and issues its invoice as one act.
clients: [worker]
steps:
  - say: An order waits in one queue, and invoices go to another.
    declare-queue: {name: orders, durable: true}
  - declare-queue: {name: invoices, durable: true}
  - publish: {key: orders, body: order 17}

  - say: The worker makes its channel transactional and takes the order.
    tx: select
  - get: {queue: orders}
    expect:
      deliveries: [order 17]

  - say: It publishes the invoice and acknowledges the order.
    publish: {key: invoices, body: wrong invoice}
  - ask: What do the two queues hold now?
    ack: {body: order 17}
    expect:
      queues: {orders: {unacked: 1}, invoices: {ready: 0}}

  - say: Nothing has happened yet. The worker notices its mistake and rolls back.
    ask: Does the order go back to its queue?
    tx: rollback
    expect:
      queues: {orders: {ready: 0, unacked: 1}, invoices: {ready: 0}}

  - say: A rollback undoes the ack, not the delivery. The worker still holds the order, and tries again.
    publish: {key: invoices, body: invoice 17}
  - ack: {body: order 17}
  - tx: commit
    expect:
      queues: {orders: {ready: 0, unacked: 0}, invoices: {ready: 1}}
takeaway: >-
  A transaction covers one channel's publishes and acks, not your database, and
  a broker crash in mid-commit may leave it half done across queues. To know
  that a message arrived, confirms are much cheaper.
