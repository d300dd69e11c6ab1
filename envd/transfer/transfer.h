/* File contents over plain HTTP: /files and /files/compose. */
#pragma once

#include "http/http.h"

void transfer_serve_download(struct http_request *);
void transfer_serve_upload(struct http_request *);
void transfer_serve_compose(struct http_request *);
