name: exchange-to-exchange
title: Binding one exchange to another
about: >-
  A binding can lead to an exchange. One team picks what it wants from a shared
  exchange once, and shares it out behind its own.
clients: [shop, team]
steps:
  - say: The shop publishes everything to one topic exchange.
    declare-exchange: {name: events, type: topic}

  - say: The team binds its own fanout exchange to that, for orders only.
    client: team
    declare-exchange: {name: orders, type: fanout}
  - client: team
    bind: {exchange: events, to-exchange: orders, key: "order.#"}

  - say: Its queues bind to its own exchange, and need no pattern.
    client: team
    declare-queue: {name: audit, durable: true}
  - client: team
    bind: {exchange: orders, queue: audit}

  - say: An order is paid for. Each exchange on the way applies its own rule.
    publish: {exchange: events, key: order.paid, body: order 17}
    expect:
      queues: {audit: {ready: 1}}

  - say: A user signs up.
    ask: The fanout ignores keys. Does the audit queue get this too?
    publish: {exchange: events, key: user.created, body: user 5}
    expect:
      queues: {audit: {ready: 1}}

  - say: The team reads its message.
    ask: Which exchange does the envelope name?
    client: team
    get: {queue: audit}
    expect:
      deliveries: [{exchange: events, key: order.paid}]
takeaway: >-
  Routing through several exchanges is still one publish: the envelope stays the
  same, and each queue gets at most one copy.
