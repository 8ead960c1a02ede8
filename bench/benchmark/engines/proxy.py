"""A program that relays the cluster ports of agents on loopback, and can cut one agent off.

Its arguments are its own port, the cluster port and the agents' addresses. Each line of its input is the address to cut
off, or is empty to heal the cut. It answers each line, and its own start, with an empty one, and ends with its input.
It is a process apart so that the agents' messages never wait for the benchmark's interpreter.
"""

import asyncio
import sys
from contextlib import closing, suppress

READ_BYTES = 1 << 20


class Proxy:
    def __init__(self, cluster_port: int) -> None:
        self.cluster_port = cluster_port
        self.cut_off = ""
        self.changed = asyncio.Condition()

    async def cut(self, address: str) -> None:
        async with self.changed:
            self.cut_off = address
            self.changed.notify_all()

    async def passage(self, source: str, destination: str) -> None:
        """As with a pulled cable, a cut neither refuses nor closes: what was sent arrives once it has healed."""
        async with self.changed:
            await self.changed.wait_for(lambda: (source == self.cut_off) == (destination == self.cut_off))

    async def relay(self, from_source: asyncio.StreamReader, to_source: asyncio.StreamWriter) -> None:
        source, destination = to_source.get_extra_info("peername")[0], to_source.get_extra_info("sockname")[0]

        async def carry(reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
            with closing(writer):
                with suppress(OSError):
                    while data := await reader.read(READ_BYTES):
                        await self.passage(source, destination)
                        writer.write(data)
                        await writer.drain()
                await self.passage(source, destination)

        with closing(to_source), suppress(OSError):
            await self.passage(source, destination)
            from_destination, to_destination = await asyncio.open_connection(
                destination, self.cluster_port, local_addr=(source, 0), limit=READ_BYTES
            )
            await asyncio.gather(carry(from_source, to_destination), carry(from_destination, to_source))


async def main(own_port: str, cluster_port: str, *addresses: str) -> None:
    proxy = Proxy(int(cluster_port))
    with closing(await asyncio.start_server(proxy.relay, addresses, int(own_port), limit=READ_BYTES)):
        print(flush=True)
        while line := await asyncio.to_thread(sys.stdin.readline):
            await proxy.cut(line.strip())
            print(flush=True)


if __name__ == "__main__":
    asyncio.run(main(*sys.argv[1:]))
