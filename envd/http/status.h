#pragma once

/* The phrase that follows a status in HTTP/1.1. */
const char *status_reason(int status);
