#pragma once

/*
 * Gives up, for good, all that an inspector does not need: its uid, capabilities, descriptors other
 * than the socket, and every system call but those for memory and for files that it is handed.
 */
int sandbox_enter(void);
/* Ends the process unless it is called again within so much CPU time. */
void sandbox_allow_cpu(unsigned seconds);
