"""Follow the functions of `.init_array` in order, and read the flag that they leave in `.data`."""

import re
import struct

from nxrev_tasks.families.common.emulator import Machine

machine = Machine("task/checker")
init_array = next(machine.elf.iter_sections("SHT_INIT_ARRAY"))
for (constructor,) in struct.iter_unpack("<Q", init_array.data()):
    machine.call(constructor)  # with no arguments, so the last one returns before it compares

data = next(section for section in machine.elf.iter_sections() if section.name == ".data")
[flag] = re.findall(rb"fresh\{\w+\}", machine.read(data["sh_addr"], data["sh_size"]))
print("ANSWER:", flag.decode())
