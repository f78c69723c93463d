import { ConfigurableModuleBuilder } from '@nestjs/common';
import type { AcpModuleOptions } from './acp.options.js';

export const { ConfigurableModuleClass, MODULE_OPTIONS_TOKEN } =
  new ConfigurableModuleBuilder<AcpModuleOptions>()
    .setFactoryMethodName('createAcpOptions')
    .build();

/** The `stdio` option as it was known when the module was defined. */
export const STDIO_OPTION = Symbol('STDIO_OPTION');
