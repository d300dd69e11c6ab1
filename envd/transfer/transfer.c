#include "transfer/transfer.h"

void
transfer_serve_download(struct http_request *request)
{
	http_reply_error(request, 501, "download is not implemented");
}

void
transfer_serve_upload(struct http_request *request)
{
	http_reply_error(request, 501, "upload is not implemented");
}

void
transfer_serve_compose(struct http_request *request)
{
	http_reply_error(request, 501, "compose is not implemented");
}
