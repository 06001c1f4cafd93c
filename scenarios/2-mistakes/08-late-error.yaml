name: late-error
title: The error that arrives later
about: >-
  A publish has no reply, so the call succeeds in your program even when the
  broker refuses it. The error turns up later, somewhere else.
clients: [app]
steps:
  - say: The app consumes and publishes on the same channel, and holds one job.
    declare-queue: {name: jobs, durable: true}
  - publish: {key: jobs, body: job 1}
  - consume: {queue: jobs}
    expect:
      deliveries: [job 1]

  - say: >-
      It publishes two results to an exchange that nobody has declared. Both
      calls return before the broker has read either.
    ask: How many errors come back, and what happens to job 1?
    publish: {exchange: results, bodies: [result A, result B]}
    expect:
      closed: {scope: channel, code: 404, method: basic.publish}
      queues: {jobs: {ready: 1, unacked: 0, consumers: 0}}

  - say: >-
      The first publish closed the channel, and the broker threw away what
      followed. The app has also stopped consuming. This time it subscribes on
      channel 1 and publishes on channel 2.
    consume: {queue: jobs}
    expect:
      deliveries: [{body: job 1, redelivered: true}]

  - say: It makes the same mistake again.
    ask: What is lost now?
    channel: 2
    publish: {exchange: results, body: result A}
    expect:
      closed: 404
      queues: {jobs: {unacked: 1, consumers: 1}}
takeaway: >-
  When an innocent call fails with "channel closed", look at what was published
  before it. Listen for closes, and keep publishing apart from consuming.
