name: redeclare
title: Redeclaring with other arguments
about: >-
  Declaring means "make sure that this exists, exactly so". It never changes a
  queue, which a new release finds out as it starts.
clients: [old, new]
steps:
  - say: The old release declared a queue, and a job waits in it.
    declare-queue: {name: jobs, durable: true}
  - publish: {key: jobs, body: job 1}

  - say: Declaring it again in the same way is harmless, and tells how many messages it holds.
    client: new
    declare-queue: {name: jobs, durable: true}
    expect: {messages: 1}

  - say: The new release adds a limit to the queue's length.
    ask: Does the queue get the limit?
    client: new
    declare-queue: {name: jobs, durable: true, arguments: {x-max-length: 1000}}
    expect:
      closed: {scope: channel, code: 406, method: queue.declare}
      queues: {jobs: {ready: 1}}

  - say: >-
      Any difference in flags or arguments closes the channel. A program that
      only needs to know that the queue is there can declare it passively.
    client: new
    declare-queue: {name: jobs, passive: true}
    expect: {messages: 1}

  - say: To change the arguments, make a queue with a new name, move the publishers, and let the old one drain.
    client: new
    declare-queue: {name: jobs-v2, durable: true, arguments: {x-max-length: 1000}}
    expect: {reply: queue.declare-ok}
takeaway: >-
  Define each queue in one place. Deleting it to declare it anew also works, and
  throws away its messages.
