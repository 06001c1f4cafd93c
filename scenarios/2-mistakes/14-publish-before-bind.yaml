name: publish-before-bind
title: Publishing before anyone has bound
about: >-
  It works on the second run and never on the first: the publisher starts before
  the consumer has made its queue.
clients: [publisher, consumer]
steps:
  - say: The publisher declares its exchange and gets going.
    declare-exchange: {name: news, type: fanout}
  - publish: {exchange: news, body: first}

  - say: A moment later the consumer starts, declares its queue, binds and subscribes.
    client: consumer
    declare-queue: {name: inbox, durable: true}
  - client: consumer
    bind: {exchange: news, queue: inbox}
  - ask: Does it get the first message?
    client: consumer
    consume: {queue: inbox, auto-ack: true}
    expect:
      deliveries: []
      queues: {inbox: {ready: 0}}

  - say: An exchange has no memory. From now on the binding is there, even while the consumer is not.
    client: consumer
    close: connection
  - publish: {exchange: news, body: second}
    expect:
      queues: {inbox: {ready: 1}}
takeaway: >-
  A message is routed once, by the bindings of that instant. Create queues and
  bindings before the first publish, for instance when you deploy.
