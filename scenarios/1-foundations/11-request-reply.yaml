name: request-reply
title: Request and reply
about: >-
  Messages go one way. For an answer, the caller says where to send it and how
  to recognise it.
clients: [caller, server]
steps:
  - say: The server listens on a queue whose name everyone knows.
    client: server
    declare-queue: {name: quotes, durable: true}
  - client: server
    consume: {queue: quotes}

  - say: >-
      The caller needs a private queue. It sends an empty name, so the broker
      invents one, shown from here on as `inbox`. Exclusive means that the queue
      belongs to this connection.
    declare-queue: {name: inbox, server-named: true, exclusive: true}
  - consume: {queue: inbox, auto-ack: true}

  - say: The request carries that name in `reply-to`, and a `correlation-id` of the caller's choosing.
    publish: {key: quotes, reply-to: inbox, correlation-id: call-1, body: "price of tea?"}
    expect:
      deliveries: [{to: server, reply-to: inbox, correlation-id: call-1}]

  - say: >-
      The broker does nothing with either property. The server publishes its
      answer with `reply-to` as the routing key and copies the id, by which the
      caller tells this answer from others.
    client: server
    publish: {key: inbox, correlation-id: call-1, body: "4.20"}
    expect:
      deliveries: [{to: caller, correlation-id: call-1, body: "4.20"}]

  - say: Only then does it acknowledge the request, so that a crash cannot leave it unanswered.
    client: server
    ack: {body: "price of tea?"}

  - say: The caller has its answer and disconnects.
    ask: Who removes its queue?
    close: connection
    expect:
      queues: {inbox: {exists: false}}
takeaway: >-
  Use one reply queue for all of a caller's requests and a new correlation id
  for each. Set a timeout: nothing promises an answer.
