asyncapi: 3.0.0
info:
  title: hypnod
  version: '1'
  description: Live sleep stages over MQTT. The first topic level is `mqtt.prefix`.
    A signal may also be sent in binary, and a night command as a bare word.
defaultContentType: application/json
servers:
  broker:
    host: 127.0.0.1:1883
    protocol: mqtt
channels:
  signal:
    address: hypnod/{bed}/signal/{sensor}
    parameters:
      bed:
        description: The bed's name in the configuration.
      sensor:
        description: The sensor's label.
    messages:
      signal:
        payload:
          $ref: ./signal.json
  night:
    address: hypnod/{bed}/night
    parameters:
      bed:
        description: The bed's name in the configuration.
    messages:
      night-command:
        payload:
          $ref: ./night-command.json
  nightReply:
    address: hypnod/{bed}/night/reply
    parameters:
      bed:
        description: The bed's name in the configuration.
    messages:
      night-reply:
        payload:
          $ref: ./night-reply.json
  stage:
    address: hypnod/{bed}/stage
    parameters:
      bed:
        description: The bed's name in the configuration.
    messages:
      stage:
        payload:
          $ref: ./stage.json
  revision:
    address: hypnod/{bed}/revision
    parameters:
      bed:
        description: The bed's name in the configuration.
    messages:
      stage:
        payload:
          $ref: ./stage.json
  now:
    address: hypnod/{bed}/now
    parameters:
      bed:
        description: The bed's name in the configuration.
    messages:
      now:
        payload:
          $ref: ./now.json
  summary:
    address: hypnod/{bed}/summary
    parameters:
      bed:
        description: The bed's name in the configuration.
    messages:
      summary:
        payload:
          $ref: ./summary.json
  sensors:
    address: hypnod/{bed}/sensors
    parameters:
      bed:
        description: The bed's name in the configuration.
    messages:
      sensors:
        payload:
          $ref: ./sensors.json
  event:
    address: hypnod/{bed}/event
    parameters:
      bed:
        description: The bed's name in the configuration.
    messages:
      event:
        payload:
          $ref: ./event.json
  bedStatus:
    address: hypnod/{bed}/status
    parameters:
      bed:
        description: The bed's name in the configuration.
    messages:
      bed-status:
        payload:
          $ref: ./bed-status.json
  daemonStatus:
    address: hypnod/status
    messages:
      daemon-status:
        payload:
          $ref: ./daemon-status.json
  shardStatus:
    address: hypnod/status/{shard}
    parameters:
      shard:
        description: '`<i>-of-<n>`, for a daemon that is one of several shards.'
    messages:
      daemon-status:
        payload:
          $ref: ./daemon-status.json
operations:
  signal:
    action: receive
    channel:
      $ref: '#/channels/signal'
    bindings:
      mqtt:
        qos: 1
        retain: false
  night:
    action: receive
    channel:
      $ref: '#/channels/night'
    bindings:
      mqtt:
        qos: 1
        retain: false
  nightReply:
    action: send
    channel:
      $ref: '#/channels/nightReply'
    bindings:
      mqtt:
        qos: 1
        retain: false
  stage:
    action: send
    channel:
      $ref: '#/channels/stage'
    bindings:
      mqtt:
        qos: 1
        retain: true
  revision:
    action: send
    channel:
      $ref: '#/channels/revision'
    bindings:
      mqtt:
        qos: 1
        retain: false
  now:
    action: send
    channel:
      $ref: '#/channels/now'
    bindings:
      mqtt:
        qos: 0
        retain: false
  summary:
    action: send
    channel:
      $ref: '#/channels/summary'
    bindings:
      mqtt:
        qos: 1
        retain: true
  sensors:
    action: send
    channel:
      $ref: '#/channels/sensors'
    bindings:
      mqtt:
        qos: 1
        retain: true
  event:
    action: send
    channel:
      $ref: '#/channels/event'
    bindings:
      mqtt:
        qos: 1
        retain: false
  bedStatus:
    action: send
    channel:
      $ref: '#/channels/bedStatus'
    bindings:
      mqtt:
        qos: 1
        retain: true
  daemonStatus:
    action: send
    channel:
      $ref: '#/channels/daemonStatus'
    bindings:
      mqtt:
        qos: 1
        retain: true
  shardStatus:
    action: send
    channel:
      $ref: '#/channels/shardStatus'
    bindings:
      mqtt:
        qos: 1
        retain: true
