name: topic
title: "Topic: routing by pattern"
about: >-
  A topic exchange reads a routing key as words with dots between them. In a
  binding, `*` stands for exactly one word and `#` for any number of them.
clients: [shop]
steps:
  - say: The shop's events have keys of the form `thing.region.event`.
    declare-exchange: {name: events, type: topic}

  - say: One team wants all that happens in Europe.
    declare-queue: {name: europe, durable: true}
  - bind: {exchange: events, queue: europe, key: "*.eu.*"}

  - say: Billing wants everything about orders, and anything that was paid.
    declare-queue: {name: billing, durable: true}
  - bind: {exchange: events, queue: billing, key: "order.#"}
  - bind: {exchange: events, queue: billing, key: "#.paid"}

  - say: Someone in Europe signs up.
    ask: Which bindings match `user.eu.created`?
    publish: {exchange: events, key: user.eu.created, body: user 5}
    expect:
      queues: {europe: {ready: 1}, billing: {ready: 0}}

  - say: Someone in the United States pays for an order.
    ask: Both of billing's bindings match `order.us.paid`. How many copies does it get?
    publish: {exchange: events, key: order.us.paid, body: order 17}
    expect:
      queues: {europe: {ready: 1}, billing: {ready: 1}}
takeaway: >-
  Put what subscribers choose by into the key, in a fixed order. A queue gets
  one copy, however many of its bindings match.
