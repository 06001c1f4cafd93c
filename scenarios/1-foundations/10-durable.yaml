name: durable
title: Work that survives a restart
about: >-
  The usual set-up for jobs that must not be lost: a durable exchange, a durable
  queue, persistent messages, and a worker with prefetch 1 that acknowledges.
clients: [boss, worker]
steps:
  - say: Durable means that the definition is written to disk. A binding between two durable ends is too.
    declare-exchange: {name: work, durable: true}
  - declare-queue: {name: jobs, durable: true}
  - bind: {exchange: work, queue: jobs, key: resize}

  - say: >-
      Each message must ask for the disk itself, with delivery mode 2. The
      confirm tells the boss that it got there.
    confirm: select
  - publish: {exchange: work, key: resize, persistent: true, bodies: [photo 1, photo 2, photo 3]}
    expect:
      confirms: [ack, ack, ack]

  - say: The worker takes one job at a time.
    client: worker
    qos: {prefetch: 1}
  - client: worker
    consume: {queue: jobs}
    expect:
      deliveries: [photo 1]

  - say: It finishes the first, and gets the next.
    client: worker
    ack: {body: photo 1}
    expect:
      deliveries: [photo 2]

  - say: While it is busy with the second, the broker restarts.
    ask: One job is done, one is unacked and one is ready. Which are there afterwards?
    restart: clean
    expect:
      queues: {jobs: {ready: 2, unacked: 0, consumers: 0}}

  - say: Connections, prefetch and subscriptions did not survive. The worker sets them up again.
    client: worker
    qos: {prefetch: 1}
  - client: worker
    consume: {queue: jobs}
    expect:
      deliveries: [{body: photo 2, redelivered: true}]

  - say: The exchange and the binding did, so the boss only has to reconnect.
    publish: {exchange: work, key: resize, persistent: true, body: photo 4}
    expect:
      queues: {jobs: {ready: 2, unacked: 1}}
takeaway: >-
  Not losing work takes all four: a durable queue, persistent messages,
  confirms for the publisher and acks from the consumer.
