name: fanout
title: "Fanout: a copy for everyone"
about: >-
  A checkout announces each order once. Inventory and shipping both need it,
  and the checkout knows of neither.
clients: [checkout, inventory, shipping]
steps:
  - say: The checkout declares a fanout exchange. An exchange stores nothing; it only routes.
    declare-exchange: {name: orders, type: fanout}

  - say: >-
      Each service declares a queue of its own and binds it to the exchange. A
      binding is a standing request for messages.
    client: inventory
    declare-queue: {name: to-reserve, durable: true}
  - client: inventory
    bind: {exchange: orders, queue: to-reserve}
  - client: shipping
    declare-queue: {name: to-ship, durable: true}
  - client: shipping
    bind: {exchange: orders, queue: to-ship}

  - say: Inventory starts to consume. Shipping is down for maintenance.
    client: inventory
    consume: {queue: to-reserve}

  - say: A customer checks out.
    ask: Does shipping miss this order?
    publish: {exchange: orders, body: order 17}
    expect:
      deliveries: [{to: inventory, body: order 17}]
      queues: {to-ship: {ready: 1}}

  - say: Each queue got a copy with a fate of its own. Inventory's ack removes only one.
    client: inventory
    ack: {body: order 17}
    expect:
      queues: {to-reserve: {unacked: 0}, to-ship: {ready: 1}}

  - say: Shipping comes back and catches up.
    client: shipping
    consume: {queue: to-ship}
    expect:
      deliveries: [{to: shipping, body: order 17}]
takeaway: >-
  One queue for each service that needs the message. A new service binds a new
  queue, and the publisher does not change.
