/* Processes call these and ports_start sets them, so that neither service knows the other. */
#pragma once

/* A process has started, been sent input or written output. Cheap enough to call for each chunk. */
extern void (*activity_note_io)(void);
/* A process is about to be spawned, or its end reported: let go of ports whose server has gone. */
extern void (*activity_note_start_or_end)(void);
