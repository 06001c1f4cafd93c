name: double-ack
title: The double ack
about: >-
  A handler acknowledges a message, and so does the `finally` block around it.
  The second ack is not harmless.
clients: [worker]
steps:
  - say: The worker holds two jobs. Their delivery tags are 1 and 2.
    declare-queue: {name: jobs, durable: true}
  - publish: {key: jobs, bodies: [job 1, job 2]}
  - consume: {queue: jobs}
    expect:
      deliveries: [{tag: 1, body: job 1}, {tag: 2, body: job 2}]

  - say: It acknowledges the first, and the broker forgets tag 1.
    ack: {tag: 1}
    expect:
      queues: {jobs: {unacked: 1}}

  - say: It acknowledges the first again.
    ask: What does the broker do, and what becomes of job 2?
    ack: {tag: 1}
    expect:
      closed: {scope: channel, code: 406, method: basic.ack}
      queues: {jobs: {ready: 1, unacked: 0, consumers: 0}}

  - say: >-
      The channel is gone, and the subscription with it. Job 2 went back to the
      queue while the worker was still on it. On a new channel it comes again.
    ask: Which tag will it have?
    consume: {queue: jobs}
    expect:
      deliveries: [{tag: 1, body: job 2, redelivered: true}]
takeaway: >-
  Settle each delivery exactly once, on the channel that it came by. The same
  406 follows an ack on another channel, or an ack under auto-ack.
