"""An MQTT client that keeps all it hears, and reconnects."""

import json
import threading

import paho.mqtt.client as mqtt

from tests.support.processes import wait_until

OUTPUT = ("status/#", "+/stage", "+/sensors", "+/status", "+/event", "+/night/reply")


class Subscriber:
    """With a `name` its session is persistent. `prepare` may set a password or TLS."""

    def __init__(self, port, *, name=None, topics=None, prefix="hypnod", prepare=None):
        self.port, self.prefix = port, prefix
        self.messages = []
        self._subscribed = threading.Event()
        filters = [(topic, 1) for topic in topics or (f"{prefix}/{topic}" for topic in OUTPUT)]
        self.client = mqtt.Client(mqtt.CallbackAPIVersion.VERSION2, name, clean_session=not name)
        self.client.reconnect_delay_set(0.1, 0.5)
        self.client.on_connect = lambda client, _, flags, *__: (
            self._subscribed.set() if flags.session_present else client.subscribe(filters)
        )
        self.client.on_subscribe = lambda *_: self._subscribed.set()
        self.client.on_message = lambda _, __, message: self.messages.append(message)
        if prepare:
            prepare(self.client)

    def __enter__(self):
        self.client.connect("127.0.0.1", self.port)
        self.client.loop_start()
        wait_until(self._subscribed.is_set)
        return self

    def __exit__(self, *_):
        self.client.disconnect()
        self.client.loop_stop()
        # Paho closes its wake-up sockets only when it is collected, which a cycle would put off.
        self.client.on_connect = self.client.on_subscribe = self.client.on_message = None
        del self.client

    def on(self, topic):
        """The JSON payloads heard on a topic or filter under the prefix, in order."""
        return [
            json.loads(message.payload)
            for message in list(self.messages)
            if message.payload and mqtt.topic_matches_sub(f"{self.prefix}/{topic}", message.topic)
        ]

    def stages(self, bed="+"):
        return self.on(f"{bed}/stage")

    def last(self, topic):
        """The last payload on a topic, or an empty one."""
        return [{}, *self.on(topic)][-1]

    def publish(self, topic, payload, **options):
        """Publish under the prefix, and wait for the broker. A dict goes as JSON."""
        payload = json.dumps(payload) if isinstance(payload, dict) else payload
        sent = self.client.publish(f"{self.prefix}/{topic}", payload, qos=1, **options)
        sent.wait_for_publish(60)
