about: persistent messages with confirms and batched acks
size: 1000
flag: persistent
confirm: 200
qos: 200
multi-ack-every: 100
warmup: 1s
