"""LangChain's standard tests of a sandbox, on langchain-e2b. It has a pytest of its own."""

import e2b
import pytest
from langchain_e2b import E2BSandbox
from langchain_tests.integration_tests import SandboxIntegrationTests


class TestStandard(SandboxIntegrationTests):
    @pytest.fixture(scope="class")
    def sandbox(self):
        return E2BSandbox(sandbox=e2b.Sandbox.create())
