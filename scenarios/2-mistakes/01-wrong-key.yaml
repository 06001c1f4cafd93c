name: wrong-key
title: Confirmed, and gone
about: >-
  The queue is bound with one key and the publisher uses another. Nothing
  reports an error, not even with confirms on.
clients: [shop]
steps:
  - say: The queue is bound with the key `order.created`, and the shop turns confirms on.
    declare-exchange: {name: events}
  - declare-queue: {name: orders, durable: true}
  - bind: {exchange: events, queue: orders, key: order.created}
  - confirm: select

  - say: The shop publishes with the queue's name as the key, which works only on the default exchange.
    ask: Will the broker answer with an ack or a nack?
    publish: {exchange: events, key: orders, body: order 17}
    expect:
      confirms: [ack]
      queues: {orders: {ready: 0}}

  - say: >-
      An ack means that every queue that should have the message has it, and no
      queue should. The shop tries again with `mandatory` set.
    ask: What changes?
    publish: {exchange: events, key: orders, mandatory: true, body: order 17}
    expect:
      returns: [{code: 312, body: order 17}]
      confirms: [ack]

  - say: The message came back, ahead of its ack. With the right key it arrives.
    publish: {exchange: events, key: order.created, mandatory: true, body: order 17}
    expect:
      confirms: [ack]
      queues: {orders: {ready: 1}}
takeaway: >-
  Confirms do not catch a routing mistake. Publish with `mandatory` and handle
  returns, or give the exchange an alternate exchange.
