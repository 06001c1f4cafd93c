name: star-and-hash
title: "* is not \"anything\""
about: >-
  In a shell, `*` matches anything. In a topic binding it matches exactly one
  word, so `order.*` works until someone publishes a longer key.
clients: [shop]
steps:
  - say: Two queues both mean to get everything about orders.
    declare-exchange: {name: events, type: topic}
  - declare-queue: {name: star, durable: true}
  - declare-queue: {name: hash, durable: true}
  - bind: {exchange: events, queue: star, key: "order.*"}
  - bind: {exchange: events, queue: hash, key: "order.#"}

  - say: With a key of two words they seem alike.
    publish: {exchange: events, key: order.paid, body: two words}
    expect:
      queues: {star: {ready: 1}, hash: {ready: 1}}

  - say: Later the shop adds a region to its keys.
    ask: Who gets `order.paid.eu`?
    publish: {exchange: events, key: order.paid.eu, body: three words}
    expect:
      queues: {star: {ready: 1}, hash: {ready: 2}}

  - say: And a key can be too short.
    ask: Who gets plain `order`?
    publish: {exchange: events, key: order, body: one word}
    expect:
      queues: {star: {ready: 1}, hash: {ready: 3}}

  - say: Wildcards belong in bindings. Here the shop tries one in a routing key.
    ask: Does `#` reach everyone?
    publish: {exchange: events, key: "#", body: to all}
    expect:
      queues: {star: {ready: 1}, hash: {ready: 3}}
takeaway: >-
  `*` is one word and `#` is none or more. Both stand for whole words, and only
  in a binding to a topic exchange.
