"""A Mosquitto broker on loopback, and a client that plays the plant."""

import getpass
import json
import os
import shutil
import socket
import subprocess
from collections import defaultdict
from contextlib import suppress

from paho.mqtt import client as paho

from tests.servers import DEADLINE_SECONDS, free_port, wait_until

PROGRAM = shutil.which("mosquitto", path=f"{os.environ.get('PATH', '')}{os.pathsep}/usr/sbin")


class Mosquitto:
    """`port` is open to all. `guarded_port` exists if `guard` gives its listener's settings."""

    def __init__(self, folder, *settings, guard=()):
        self.port, self.guarded_port = free_port(), free_port()
        self.url = f"mqtt://127.0.0.1:{self.port}"
        self.process = None
        self._folder = folder
        lines = [
            f"user {getpass.getuser()}",
            # With this on, Mosquitto 2.0.20 queues nothing for a client that is away.
            f"per_listener_settings {str(bool(guard)).lower()}",
            "persistence true",
            f"persistence_location {folder}/",
            "max_queued_messages 100000",
            "set_tcp_nodelay true",
            "log_type all",
            *settings,
            *([f"listener {self.guarded_port} 127.0.0.1", *guard] if guard else []),
            f"listener {self.port} 127.0.0.1",
            "allow_anonymous true",
        ]
        (folder / "mosquitto.conf").write_text("\n".join(lines) + "\n")

    def start(self):
        with (self._folder / "mosquitto.log").open("ab") as log:
            command = [PROGRAM, "-c", self._folder / "mosquitto.conf"]
            self.process = subprocess.Popen(command, stdout=log, stderr=log)
        wait_until(self._listening, "the broker")

    def stop(self):
        """Stop cleanly, which saves the sessions."""
        self.process.terminate()
        self.process.wait()

    def kill(self):
        self.process.kill()
        self.process.wait()

    def log(self):
        return (self._folder / "mosquitto.log").read_text(errors="replace")

    def sent(self, client_id):
        return self.log().count(f"Sending PUBLISH to {client_id} ")

    def acknowledged(self, client_id):
        return self.log().count(f"Received PUBACK from {client_id} ")

    def _listening(self):
        assert self.process.poll() is None, self.log()
        with suppress(OSError), socket.create_connection(("127.0.0.1", self.port)):
            return True
        return False


class Plant:
    """Publishes readings, and keeps what it hears below nearwise/ by the topic's last level."""

    def __init__(self, broker):
        self.heard = defaultdict(list)
        client = self._client = paho.Client(
            paho.CallbackAPIVersion.VERSION2, "plant", clean_session=False
        )
        subscribed = []
        client.on_connect = lambda *_: client.subscribe("nearwise/#", 1)
        client.on_subscribe = lambda *_: subscribed.append(True)
        client.on_message = self._hear
        client.reconnect_delay_set(0.1, 0.1)
        client.connect("127.0.0.1", broker.port)
        client.loop_start()
        wait_until(lambda: subscribed, "the plant's subscription")

    def publish(self, messages, qos=1, retain=False):
        """Send (topic, payload) pairs, and return once the broker has them all."""
        wait_until(self._client.is_connected, "the plant's connection")
        sent = [
            self._client.publish(
                topic, payload if isinstance(payload, bytes) else json.dumps(payload), qos, retain
            )
            for topic, payload in messages
        ]
        for message in sent:
            message.wait_for_publish(DEADLINE_SECONDS)

    def close(self):
        self._client.disconnect()
        self._client.loop_stop()
        self._client = None  # Its sockets close with it.

    def _hear(self, _client, _data, message):
        self.heard[message.topic.rpartition("/")[2]].append(json.loads(message.payload))
