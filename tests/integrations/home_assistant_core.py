"""Home Assistant's real core and MQTT integration, driven over standard input and output.

    python home_assistant_core.py CONFIG_FOLDER BROKER_PORT [USERNAME PASSWORD]

It runs on Home Assistant's own Python. It loads no `default_config` and no `http`, so it listens on
no port and discovers nothing. Each line of input is a JSON command, and gets one line in answer.
"""

import asyncio
import json
import logging
import sys

from homeassistant import auth, bootstrap, config, config_entries, core, loader
from homeassistant.core_config import async_process_ha_core_config
from homeassistant.setup import async_setup_component

NOT_LOADED = ("http", "websocket_api", "file_upload", "diagnostics", "repairs")


class Problems(logging.Handler):
    def __init__(self):
        super().__init__(logging.WARNING)
        self.lines = []

    def emit(self, record):
        if any(word in record.name for word in ("mqtt", "template", "automation", "trigger")):
            self.lines.append(record.getMessage())


async def start(folder, broker):
    hass = core.HomeAssistant(folder)
    hass.config.skip_pip = True
    loader.async_setup(hass)
    hass.config_entries = config_entries.ConfigEntries(hass, {})
    await loader.async_get_custom_components(hass)
    await bootstrap.async_load_base_functionality(hass)
    hass.auth = await auth.auth_manager_from_config(hass, [], [])
    await async_process_ha_core_config(hass, {"time_zone": "UTC"})
    hass.config.components.update(NOT_LOADED)
    fired = []
    hass.bus.async_listen("fired", core.callback(lambda event: fired.append(event.data["name"])))
    automations = await config.async_hass_config_yaml(hass)
    assert await async_setup_component(hass, "homeassistant", {})
    assert await async_setup_component(hass, "mqtt", {})
    assert await async_setup_component(hass, "automation", automations)
    await hass.async_start()
    if not hass.config_entries.async_entries("mqtt"):
        flows = hass.config_entries.flow
        form = await flows.async_init("mqtt", context={"source": "user"})
        result = await flows.async_configure(form["flow_id"], broker)
        assert result["type"] == "create_entry", result
    return hass, fired


async def main(folder, port, username=None, password=None):
    problems = Problems()
    logging.basicConfig(level=logging.WARNING)
    logging.getLogger().addHandler(problems)
    without_tls = {"set_client_cert": False, "set_ca_cert": "off"}
    broker = {"broker": "127.0.0.1", "port": int(port), "other_settings": without_tls}
    if username:
        broker |= {"username": username, "password": password}
    hass, fired = await start(folder, broker)
    while line := await asyncio.to_thread(sys.stdin.readline):
        if press := json.loads(line).get("press"):
            await hass.services.async_call("button", "press", {"entity_id": press}, blocking=True)
        states = {state.entity_id: state.state for state in hass.states.async_all()}
        print(
            json.dumps({"states": states, "fired": fired, "problems": problems.lines}), flush=True
        )
    await hass.async_stop()


if __name__ == "__main__":
    asyncio.run(main(*sys.argv[1:]))
