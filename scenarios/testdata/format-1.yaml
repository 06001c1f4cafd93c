# Every key of format 1. Later releases must read this file, and it must pass.
format: 1
name: everything
title: Every key
about: A tour of the format.
takeaway: All held.
content-frames: true
clients: [a, {name: b, heartbeat: 60s}]
steps:
  - {say: Hello., ask: "Ready?", open: connection, expect: {reply: connection.open-ok, server: {capabilities: {basic.nack: true}}}}
  - {channel: 2, open: channel}
  - declare-exchange: {name: outer, type: topic, durable: true}
  - declare-exchange: {name: outer, passive: true}
  - declare-exchange: {name: inner, type: headers, internal: true, auto-delete: true, arguments: {alternate-exchange: spare}}
  - declare-queue: {name: q, durable: true, arguments: {x-max-priority: 3}}
  - {declare-queue: {name: q, passive: true}, expect: {messages: 0, consumers: 0}}
  - declare-queue: {name: mine, server-named: true, exclusive: true, auto-delete: true}
  - bind: {exchange: outer, to-exchange: inner, key: "#"}
  - bind: {exchange: inner, queue: q, arguments: {x-match: any, n: 1}}
  - confirm: select
  - publish:
      exchange: outer
      key: some.key
      body: one
      persistent: true
      priority: 2
      expiration: "600000"
      content-type: text/plain
      content-encoding: identity
      correlation-id: c
      reply-to: mine
      message-id: m
      timestamp: 1700000000
      type: t
      user-id: guest
      app-id: app
      headers: {n: 1, list: [1.5, true, {deep: text}], when: 2024-05-06T07:08:09Z}
    expect: {confirms: [ack], queues: {q: {exists: true, ready: 1, unacked: 0, consumers: 0}}}
  - publish: {key: nowhere, mandatory: true, bodies: [x, y]}
    expect: {returns: [{code: 312, body: x, key: nowhere}, y]}
  - {client: b, qos: {prefetch: 5, global: false}}
  - client: b
    consume: {queue: q, consumer: c1, exclusive: true, auto-ack: false, arguments: {x-priority: 1}}
    expect:
      within: 10s
      deliveries:
        - to: b
          channel: 1
          consumer: c1
          tag: 1
          body: one
          redelivered: false
          exchange: outer
          key: some.key
          persistent: true
          priority: 2
          expiration: "600000"
          content-type: text/plain
          content-encoding: identity
          correlation-id: c
          reply-to: mine
          message-id: m
          timestamp: 1700000000
          type: t
          user-id: guest
          app-id: app
          headers: {list: [1.5, true, {deep: text}], when: 2024-05-06T07:08:09Z, absent: null}
  - {client: b, nack: {tag: 1, multiple: true, requeue: true}, expect: {deliveries: [one]}}
  - {client: b, recover: {requeue: true}, expect: {deliveries: [{tag: 3}]}}
  - {client: b, cancel: {consumer: c1}}
  - {client: b, reject: {body: one, requeue: true}}
  - {channel: 2, tx: select}
  - {channel: 2, get: {queue: q, auto-ack: false}, expect: {deliveries: [one]}}
  - {channel: 2, ack: {tag: 0, multiple: true}}
  - {channel: 2, tx: commit, expect: {queues: {q: {unacked: 0}}}}
  - {channel: 2, close: channel, expect: {reply: channel.close-ok}}
  - {purge: {queue: q}, expect: {messages: 0}}
  - {delete-exchange: {name: outer, if-unused: true}, expect: {closed: {scope: channel, code: 406, method: exchange.delete, text: outer}}}
  - unbind: {exchange: outer, to-exchange: inner, key: "#"}
  - {client: b, consume: {queue: q}}
  - {delete-queue: {name: q, if-unused: true, if-empty: true}, expect: {closed: 406}}
  - {delete-queue: {name: q}, expect: {cancelled: [q], queues: {q: {exists: false}}}}
  - {client: b, freeze: true}
  - wait: 1ms
  - {restart: crash, expect: {queues: {mine: {exists: false}, q: {exists: false}}}}
