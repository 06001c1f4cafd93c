name: direct
title: "Direct: routing by an exact key"
about: >-
  A direct exchange compares the message's routing key with each binding's key.
  Here errors page someone, and errors and warnings are both archived.
clients: [app]
steps:
  - say: One exchange and two queues.
    declare-exchange: {name: logs, type: direct}
  - declare-queue: {name: pager, durable: true}
  - declare-queue: {name: archive, durable: true}

  - say: Two queues may bind the same key, and one queue may bind several.
    bind: {exchange: logs, queue: pager, key: error}
  - bind: {exchange: logs, queue: archive, key: error}
  - bind: {exchange: logs, queue: archive, key: warning}

  - say: The app logs a warning.
    ask: Which queues get it?
    publish: {exchange: logs, key: warning, body: disk 80% full}
    expect:
      queues: {pager: {ready: 0}, archive: {ready: 1}}

  - say: Then an error.
    ask: Two bindings have this key. Does one win?
    publish: {exchange: logs, key: error, body: disk full}
    expect:
      queues: {pager: {ready: 1}, archive: {ready: 2}}

  - say: And a line of chatter, with a key that nobody has bound.
    ask: Where does it go?
    publish: {exchange: logs, key: info, body: started}
    expect:
      queues: {pager: {ready: 1}, archive: {ready: 2}}
takeaway: >-
  Every binding with an equal key gets the message. If there is none, the
  message is dropped, and that is not an error.
