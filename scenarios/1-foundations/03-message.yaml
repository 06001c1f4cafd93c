name: message
title: The parts of a message
about: >-
  A message is an envelope, properties and a body, and each travels in a frame
  of its own.
content-frames: true
clients: [sender, receiver]
steps:
  - say: The sender declares a queue for invoices.
    declare-queue: {name: invoices, durable: true}

  - say: >-
      The method frame is the envelope: exchange and routing key. The header
      frame gives the body's size and the properties, among them a table of
      headers that are yours to invent. The body is bytes that the broker never
      reads, in as many frames as it takes.
    publish:
      key: invoices
      content-type: application/json
      message-id: inv-7
      persistent: true
      headers: {tenant: acme}
      body: '{"total": 42}'
    expect:
      queues: {invoices: {ready: 1}}

  - say: The receiver fetches one message with `basic.get`, without subscribing.
    ask: Which of the three parts will differ from what was sent?
    client: receiver
    get: {queue: invoices, auto-ack: true}
    expect:
      deliveries:
        - key: invoices
          redelivered: false
          content-type: application/json
          message-id: inv-7
          persistent: true
          headers: {tenant: acme}
          body: '{"total": 42}'

  - say: >-
      Only the envelope was new: it gained a delivery tag and a count of the
      messages left. A second `basic.get` finds none, and does not wait for one.
    client: receiver
    get: {queue: invoices, auto-ack: true}
    expect: {reply: basic.get-empty}
takeaway: >-
  The broker acts on a few properties, such as delivery mode, expiration and
  priority. The rest, like the body, are an agreement between your programs.
