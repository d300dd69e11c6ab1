/* How the port scanner hears what processes are doing, without either service knowing the other. */
#pragma once

struct activity_observer {
	void (*on_io)(void);
	void (*on_start_or_end)(void);
};

void activity_observe(const struct activity_observer *);

/* A process has started, been sent input or written output. Cheap enough to call for each chunk. */
void activity_note_io(void);
/* A process is about to be spawned, or its end reported: let go of ports whose server has gone. */
void activity_note_start_or_end(void);
