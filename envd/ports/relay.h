/* Copies between two connected sockets, both ways, until both have ended or either is reset. */
#pragma once

/*
 * Sets the options that a relay's sockets need; a listener passes them on to those it accepts. From
 * then on, close resets the connection: only a relay that ran to its end may look complete.
 */
void relay_prepare_socket(int fd);
/* Takes the two prepared sockets, and frees itself. */
void relay_start(int client, int server);
/* Resets both ends of every relay, with whatever was in transit. */
void relay_reset_all(void);
