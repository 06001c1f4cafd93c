name: hello
title: Hello, world
about: >-
  One program sends a message and another receives it. They never meet: each
  talks only to the broker, which holds the message in a queue in between.
clients: [sender, receiver]
steps:
  - say: >-
      A queue has to exist before anything can wait in it. Declaring creates
      it, or does nothing if it is already there.
    declare-queue: {name: hello, durable: true}
    expect:
      queues: {hello: {ready: 0}}

  - say: >-
      Messages are never sent to a queue, always to an exchange. The one with
      the empty name is the default exchange, and it passes each message to the
      queue that its routing key names.
    ask: Nobody is listening yet. What becomes of the message, and what does the broker answer?
    publish: {key: hello, body: "Hello, world"}
    expect:
      queues: {hello: {ready: 1}}

  - say: >-
      A publish gets no answer, and the message waits. Now the receiver
      subscribes, which makes it a consumer.
    ask: Does the receiver have to ask for the message?
    client: receiver
    consume: {queue: hello}
    expect:
      deliveries: [{to: receiver, body: "Hello, world"}]
      queues: {hello: {ready: 0, unacked: 1}}

  - say: >-
      The broker pushed the message, but keeps it as "unacked" in case the
      receiver dies. The receiver acknowledges it, quoting the delivery's tag.
    client: receiver
    ack: {tag: 1}
    expect:
      queues: {hello: {ready: 0, unacked: 0}}
takeaway: >-
  Publishers send to exchanges and consumers read from queues. A message is
  first ready, then unacked, and only the ack removes it.
